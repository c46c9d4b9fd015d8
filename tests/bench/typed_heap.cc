// Usage: typed_heap RECORDS. A heap whose blocks get their types in every way: from the stacks of
// containers, from vtables and from typed pointers. Each record takes five blocks.
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

struct Address {
    long zip;
    char street[40];
};

struct Record {
    virtual ~Record() = default;
    std::string name;
    std::vector<int> scores;
    Address *address;
};

std::map<long, Record *> *records;

int main(int count, char **words)
{
    records = new std::map<long, Record *>;
    for (long i = 0, last = count > 1 ? atol(words[1]) : 1; i < last; i++) {
        Record *record = (*records)[i * 7919 % 1000003] = new Record;
        record->name = "the customer with the number " + std::to_string(i);
        record->scores.assign(1 + i % 8, (int)i);
        record->address = new Address{i, "Main Street"};
    }
}
