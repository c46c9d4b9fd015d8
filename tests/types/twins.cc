// Two types of one layout, whose code a linker's --icf folds into one copy.
#include <memory>
#include <vector>

struct Apple {
    long fields[4];
};

struct Pear {
    long fields[4];
};

template <class Fruit> __attribute__((noinline)) Fruit *make_one()
{
    return std::make_unique<Fruit>().release();
}

std::vector<Apple> *apples;
std::vector<Pear> *pears;
void *volatile kept;

int main()
{
    apples = new std::vector<Apple>;
    pears = new std::vector<Pear>;
    const Apple apple{};
    const Pear pear{};
    for (int i = 0; i < 1024; i++)
        apples->push_back(apple);
    for (int i = 0; i < 4096; i++)
        pears->push_back(pear);
    kept = make_one<Apple>();
    kept = make_one<Pear>();
    apples->push_back(apple);
    pears->push_back(pear);
}
