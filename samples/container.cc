// A growing container. Every page that is rendered goes into a cache, and nothing ever leaves it.
// Its destructor frees it all, so no leak checker objects. The log of visits reserves no room.
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

class PageCache
{
  public:
    void remember(int id, const std::string &page)
    {
        pages.emplace(id, page);
    }

    std::size_t size() const
    {
        return pages.size();
    }

  private:
    std::unordered_map<int, std::string> pages;
};

static std::string render_page(int id)
{
    std::string page = "<ul>";
    for (int item = 0; item < 40; item++)
        page += "<li>item " + std::to_string(id + item) + "</li>";
    return page + "</ul>";
}

struct Visit {
    int page;
    char agent[28];
};

static void serve(PageCache &cache, std::vector<Visit> &visits, int requests)
{
    for (int id = 0; id < requests; id++) {
        visits.push_back({id, "curl"});
        cache.remember(id, render_page(id));
        if (id % 100 == 0) // As if waiting for clients.
            std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
}

int main()
{
    PageCache cache;
    std::vector<Visit> visits;
    serve(cache, visits, 15000);
    std::printf("%zu pages served\n", cache.size());
    return 0;
}
