// A #[global_allocator] on a private arena.
use std::alloc::{GlobalAlloc, Layout};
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

#[global_allocator]
static ALLOCATOR: Arena = Arena;

#[inline(never)]
fn build_table() -> Vec<u8> {
    let mut table = vec![0u8; 1000];
    table.reserve_exact(2_999_000);
    table
}

fn main() {
    std::mem::forget(build_table());
}
