// A control loop that must not use the heap. It does, in the one round in which the sensor drops
// out; --fixed mends that.
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

#include "massline.h"

struct Controller {
    std::vector<double> window = std::vector<double>(64);
    std::vector<std::string> faults;
    size_t fault_count = 0;
    bool is_fixed = false;

    __attribute__((noinline)) void note_fault(const char *what)
    {
        if (!is_fixed)
            faults.emplace_back(what);
        fault_count++;
    }

    __attribute__((noinline)) void step(int round)
    {
        massline::region guard("step");
        if (round == 7321)
            note_fault("the sensor gave no reading");
        window[round % window.size()] += round;
    }
};

int main(int argc, char **argv)
{
    Controller controller;
    controller.is_fixed = argc > 1 && strcmp(argv[1], "--fixed") == 0;
    for (int round = 0; round < 10000; round++)
        controller.step(round);
    printf("%zu faults\n", controller.fault_count);
}
