"""What the tests of types and savings ask of a profile."""
from harness import views

# From containers.cc. The sizes of nodes are each library's own affair.
CXX_BYTES = {"Widget": 200_000, "std::vector<shop::Order>": 40_000, "std::vector<short>": 100_000,
             "std::vector<Hidden>": 12 * 1024, "std::vector<std::vector<short>>": 24 * 1024,
             "Owner": 8}
CXX_OTHERS = {"std::string", "std::vector<bool>", "std::deque<double>", "std::list<float>",
              "std::forward_list<unsigned long>", "std::map<int, std::string>", "std::set<long>",
              "std::multimap<int, Widget*>", "std::unordered_map<std::string, int>",
              "std::unordered_set<unsigned int>", "std::shared_ptr<shop::Order>"}


def rows(profiled, *options):
    return views.as_json("report", profiled.json_path, "--by=type", *options)["rows"]


def types(profiled, metric="live"):
    """The metric by type, without what is not known."""
    return {row["name"]: row["self"] for row in rows(profiled, f"--metric={metric}")
            if row["name"] != "(unknown)"}


def unknown(profiled, metric="live"):
    """What is not known, by function."""
    return {row["where"]: row["self"] for row in rows(profiled, f"--metric={metric}")
            if row["name"] == "(unknown)"}


def check_cxx_containers(profiled):
    found = types(profiled)
    assert found.keys() == CXX_BYTES.keys() | CXX_OTHERS
    assert {name: found[name] for name in CXX_BYTES} == CXX_BYTES
    assert unknown(profiled)["Owner::Owner"] == 777
