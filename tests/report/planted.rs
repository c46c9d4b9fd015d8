// index_words holds the peak, under many layers of the standard library; forget_widget leaks.
use std::collections::HashMap;

#[inline(never)]
fn index_words(words: &mut HashMap<u32, Vec<String>>, key: u32) {
    for _ in 0..50 {
        words.entry(key).or_default().push("x".repeat(200).to_string());
    }
}

#[inline(never)]
fn forget_widget(size: usize) -> usize {
    let widget: Vec<u64> = (0..size as u64).collect();
    widget.leak().as_ptr() as usize
}

fn main() {
    let mut words = HashMap::new();
    for key in 0..500 {
        index_words(&mut words, key);
    }
    println!("{}", forget_widget(words.len() * 100) % 8);
}
