"""Names in Massif files of programs in other languages, and of others' allocator wrappers."""
from pathlib import Path

import pytest

import harness
from harness.views import first_function, report


def massif_file(*labels):
    """One stack, innermost first, that holds all."""
    nodes = [f"{' ' * depth}n{int(depth < len(labels))}: 9000 0x{0x4850000 + depth:X}: {label}\n"
             for depth, label in enumerate(labels, 1)]
    Path("massif.out").write_text(
        "desc: (none)\ncmd: ./program\ntime_unit: B\n#-----------\nsnapshot=0\n#-----------\n"
        "time=0\nmem_heap_B=9000\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=peak\n"
        "n1: 9000 (heap allocation functions) malloc/new/new[], --alloc-fns, etc.\n"
        + "".join(nodes))
    return "massif.out"


def blamed(*labels):
    return first_function(report(massif_file(*labels)), "At the peak")


@pytest.mark.parametrize("symbol, name", [
    ("_RNvNtCs1234_4shop4cart4fill", "shop::cart::fill"),
    ("_ZN4shop4cart4fill17h0123456789abcdefE.llvm.123", "shop::cart::fill"),
    ("_$LT$shop..Cart$u20$as$u20$core..clone..Clone$GT$::clone::h0123456789abcdef",
     "shop::Cart::clone")])
def test_rust_names_that_valgrind_left_mangled(symbol, name):
    assert blamed("_RNvNtCs99_5alloc7raw_vec11finish_grow (in /p)", f"{symbol} (in /p)") == name
    assert symbol in harness.massline("print", "massif.out").stdout


@pytest.mark.parametrize("labels", [
    ["alignedAlloc (heap.zig:165)", "heap.CAllocator.alloc (heap.zig:210)",
     "rawAlloc (Allocator.zig:129)", "array_list.Aligned(u8,null).append (array_list.zig:890)"],
    ["heap.CAllocator.alloc (in /p)", "mem.Allocator.alloc__anon_2311 (in /p)"],
    ["ztrymalloc_usable_internal (zmalloc.c:99)", "zmalloc (zmalloc.c:127)"],
    ["zrealloc_usable (zmalloc.c:300)"], ["CRYPTO_zalloc (in /lib/libcrypto.so.3)"],
], ids=lambda labels: labels[-1])
def test_an_allocators_frames_are_folded(labels):
    assert blamed(*labels, "shop.fill (shop.zig:7)", "main (main.c:3)") == "shop.fill"


def test_an_address_is_not_shown_as_an_offset():
    assert "0x4850001 in libfoo.so.1" in report(massif_file("??? (in /lib/libfoo.so.1)"))
