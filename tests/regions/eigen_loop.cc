// A control loop with all its matrices made beforehand. With an argument, one round in 10,000 takes
// a branch whose product needs a temporary.
#include <cstdio>

#include <eigen3/Eigen/Core>

#include "massline.h"

struct controller {
    Eigen::MatrixXd model = Eigen::MatrixXd::Identity(12, 12) * 0.5;
    Eigen::VectorXd state = Eigen::VectorXd::Ones(12), next = Eigen::VectorXd::Zero(12);

    __attribute__((noinline)) void step(bool saturates)
    {
        next.noalias() = model * state;
        if (saturates)
            next = model * next; // TEMPORARY
        state = next.array() + 1;
    }
};

int main(int argc, char **)
{
    controller arm;
    for (int round = 0; round < 10000; round++) {
        massline::region guard("control");
        arm.step(argc > 1 && round == 7321);
    }
    printf("%f\n", arm.state.sum());
}
