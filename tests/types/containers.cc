// Fills one of each standard container, each with an element of its own, and keeps them all.
#include <cstdlib>
#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace shop
{
struct Order {
    long fields[5];
};
} // namespace shop

namespace
{
struct Hidden {
    int fields[3];
};
} // namespace

struct Widget {
    char bytes[200];
};

// Its constructor's block is not the one that make_unique allocates.
struct Owner {
    void *buffer = std::malloc(777);
};

struct Everything {
    std::vector<shop::Order> orders;
    std::vector<Hidden> hidden;
    std::vector<std::vector<short>> rows;
    std::vector<bool> bits;
    std::deque<double> queue;
    std::list<float> list;
    std::forward_list<unsigned long> chain;
    std::map<int, std::string> names;
    std::multimap<int, Widget *> index;
    std::set<long> set;
    std::unordered_map<std::string, int> counts;
    std::unordered_set<unsigned> seen;
    std::unique_ptr<Widget> widgets[1000];
    std::shared_ptr<shop::Order> shared[1000];
    std::unique_ptr<Owner> owner;
};

Everything *all;

int main()
{
    all = new Everything;
    all->orders.reserve(1000);
    for (int i = 0; i < 1000; i++) {
        all->hidden.push_back({});
        all->rows.emplace_back(50);
        all->bits.push_back(true);
        all->queue.push_back(i);
        all->list.push_back(1);
        all->chain.push_front(1);
        all->names[i] = std::string(100, 'x');
        all->index.emplace(1, nullptr);
        all->set.insert(i);
        all->counts[std::to_string(i)]++;
        all->seen.insert(i);
        all->widgets[i] = std::make_unique<Widget>();
        all->shared[i] = std::make_shared<shop::Order>();
    }
    all->owner = std::make_unique<Owner>();
}
