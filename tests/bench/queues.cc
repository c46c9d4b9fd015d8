// A pipeline of three threads. Each stage frees what the stage before it made.
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

constexpr int BATCHES = 4000, LINES_PER_BATCH = 100;
constexpr size_t QUEUE_LENGTH = 32;

template <typename Item> class Queue
{
  public:
    // An empty pointer ends the stream.
    void push(std::unique_ptr<Item> item)
    {
        std::unique_lock lock(mutex);
        changed.wait(lock, [&] { return items.size() < QUEUE_LENGTH; });
        items.push_back(std::move(item));
        changed.notify_one();
    }

    std::unique_ptr<Item> pop()
    {
        std::unique_lock lock(mutex);
        changed.wait(lock, [&] { return !items.empty(); });
        auto item = std::move(items.front());
        items.pop_front();
        changed.notify_one();
        return item;
    }

  private:
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<std::unique_ptr<Item>> items;
};

using Lines = std::vector<std::string>;
using Records = std::vector<std::map<std::string, std::string>>;

static void write_lines(Queue<Lines> &out)
{
    unsigned state = 1;
    for (int batch = 0; batch < BATCHES; batch++) {
        auto lines = std::make_unique<Lines>(LINES_PER_BATCH);
        for (auto &line : *lines) {
            state = state * 1664525 + 1013904223;
            line = "user=customer-number-" + std::to_string(state >> 20) +
                   " path=/catalogue/item/" + std::to_string(state % 9973) + " status=200 ";
        }
        out.push(std::move(lines));
    }
    out.push(nullptr);
}

static void parse_lines(Queue<Lines> &in, Queue<Records> &out)
{
    while (auto lines = in.pop()) {
        auto records = std::make_unique<Records>();
        for (const auto &line : *lines) {
            auto &fields = records->emplace_back();
            for (size_t at = 0; at < line.size();) {
                size_t equals = line.find('=', at), end = line.find(' ', equals);
                fields[line.substr(at, equals - at)] = line.substr(equals + 1, end - equals - 1);
                at = end + 1;
            }
        }
        out.push(std::move(records));
    }
    out.push(nullptr);
}

int main()
{
    Queue<Lines> lines;
    Queue<Records> records;
    std::thread writer([&] { write_lines(lines); }), parser([&] { parse_lines(lines, records); });
    std::map<std::string, size_t> bytes_by_user;
    while (auto batch = records.pop())
        for (const auto &fields : *batch)
            bytes_by_user[fields.at("user")] += fields.at("path").size();
    writer.join();
    parser.join();
    std::printf("%zu users\n", bytes_by_user.size());
}
