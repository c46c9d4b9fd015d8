// index_words holds the peak, under many layers of the standard library; forget_widget leaks.
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace shop
{
template <typename Key> struct Catalogue {
    std::map<Key, std::vector<std::string>> words;

    __attribute__((noinline)) void index_words(const Key &key, int count)
    {
        for (int i = 0; i < count; i++)
            words[key].emplace_back(200, 'x');
    }
};
} // namespace shop

static std::vector<char> *volatile escape;

static void forget_widget()
{
    escape = std::make_unique<std::vector<char>>(30000).release();
}

int main()
{
    shop::Catalogue<std::string> catalogue;
    std::function<void(int)> fill = [&](int i) { catalogue.index_words(std::to_string(i), 50); };
    for (int i = 0; i < 500; i++)
        fill(i);
    forget_widget();
    return 0;
}
