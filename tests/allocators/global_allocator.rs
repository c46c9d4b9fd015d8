// A #[global_allocator] on a private arena. With an argument, it first waits to be attached to.
#![allow(dead_code)]
use std::alloc::{GlobalAlloc, Layout};
use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};

struct Arena;

#[repr(align(4096))]
struct Bytes([u8; 1 << 24]);

static mut BYTES: Bytes = Bytes([0; 1 << 24]);
static USED: AtomicUsize = AtomicUsize::new(0);

unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let start = USED.fetch_add((layout.size() + 127) & !127, Ordering::Relaxed);
        (std::ptr::addr_of_mut!(BYTES) as *mut u8).add(start)
    }
    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[cfg_attr(not(system), global_allocator)]
static ALLOCATOR: Arena = Arena;

#[inline(never)]
fn build_table() -> Vec<u8> {
    let mut table = vec![0u8; 1000];
    table.reserve_exact(2_999_000);
    table
}

fn main() {
    let waits = std::env::args().len() > 1;
    let take_turns = || {
        println!("{}", std::process::id());
        std::io::stdin().read(&mut [0]).unwrap();
    };
    if waits {
        take_turns();
    }
    let table = build_table();
    unsafe { std::ptr::read_volatile(table.as_ptr()) };
    std::mem::forget(table);
    if waits {
        take_turns();
    }
}
