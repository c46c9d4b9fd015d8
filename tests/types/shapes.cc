// Objects that only their vtables can name, and structs that only a container leads to.
#include <map>
#include <memory>
#include <vector>

namespace geometry
{
struct Shape {
    virtual ~Shape() = default;
};

struct Circle : Shape {
    double radius[3] = {};
};

template <class Side> struct Square : Shape {
    Side side[3] = {};
};
} // namespace geometry

// It starts with a Circle's vtable, but is no Circle.
struct Framed {
    geometry::Circle picture;
    long frame[10];
};

struct Label {
    char text[40];
};

struct Entry {
    Label *label;
};

// Only `new` names the derived class, so gcc describes it nowhere. It is as large as five bases.
struct Plain {
    long id;
};

struct Extended : Plain {
    long more[4];
};

Plain *extended, *plains;
std::unique_ptr<Label[]> *labels;
void *volatile kept[3];

static void make_extended()
{
    extended = new Extended;
}

static void *make_framed()
{
    return new Framed;
}

int main()
{
    auto *shapes = new std::vector<void *>;
    auto *entries = new std::map<int, Entry>;
    for (int i = 0; i < 100; i++) {
        shapes->push_back(new geometry::Shape);
        shapes->push_back(new geometry::Circle);
        shapes->push_back(new geometry::Square<long>);
        (*entries)[i].label = new Label();
    }
    kept[0] = shapes;
    kept[1] = entries;
    kept[2] = make_framed();
    make_extended();
    plains = new Plain[7];
    labels = new auto(std::make_unique<Label[]>(3));
}
