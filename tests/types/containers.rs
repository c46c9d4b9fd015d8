// Fills one of each standard container, and keeps them all. Order and Twin have one layout, so an
// optimizing build merges their vectors' code.
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

#[derive(Clone, Copy, Default)]
pub struct Order([u64; 5]);
#[derive(Clone, Copy, Default)]
pub struct Twin([u64; 5]);
#[derive(Default)]
pub struct Widget([u64; 25]);

#[derive(Default)]
pub struct Everything {
    orders: Vec<Order>,
    twins: Vec<Twin>,
    copies: Vec<Twin>,
    names: Vec<String>,
    queue: VecDeque<f64>,
    counts: HashMap<u32, Order>,
    seen: HashSet<u16>,
    tree: BTreeMap<u64, i32>,
    boxes: Vec<Box<Widget>>,
    counted: Vec<Rc<Order>>,
    shared: Vec<Arc<Twin>>,
}

fn main() {
    let all = Box::leak(Box::new(Everything::default()));
    for i in 0..1024u32 {
        all.orders.push(Order::default());
        all.twins.push(Twin::default());
        all.twins.push(Twin::default());
        all.names.push(String::with_capacity(100));
        all.queue.push_back(1.0);
        all.counts.insert(i, Order::default());
        all.seen.insert(i as u16);
        all.tree.insert(i as u64, 1);
        all.boxes.push(Box::new(Widget::default()));
        all.counted.push(Rc::new(Order::default()));
        all.shared.push(Arc::new(Twin::default()));
    }
    all.copies = all.twins.clone();
    println!("{:p}", all);
}
