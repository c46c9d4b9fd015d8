// Two closures of one function. With an argument, 7 MiB move from the first to the second.
fn main() {
    let moved = (std::env::args().count() - 1) * 7;
    let first = || vec![1u8; (10 - moved) << 20];
    let second = || vec![2u8; (11 + moved) << 20];
    let (a, b) = (first(), second());
    println!("{:p} {:p}", a.as_ptr(), b.as_ptr());
}
