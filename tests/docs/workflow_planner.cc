// Stands in for a planner: it takes its search from the command line and its task from stdin.
#include <iostream>
#include <vector>

struct State {
    long variables[8];
};

__attribute__((noinline)) static std::vector<State> expand_states(size_t count)
{
    return std::vector<State>(count);
}

int main(int argc, char **argv)
{
    size_t count = 0;
    if (argc != 3 || !(std::cin >> count))
        return 2;
    std::cout << argv[2] << " expanded " << expand_states(count).size() << " states\n";
    return 12;
}
