//! Writes random expressions as text, parses them into trees, and indexes their names.
use std::collections::BTreeMap;
use std::iter::Peekable;

enum Expression {
    Name(String),
    Call(String, Vec<Expression>),
}

fn below(state: &mut u32, limit: u32) -> u32 {
    *state = state.wrapping_mul(1664525).wrapping_add(1013904223);
    (*state >> 8) % limit
}

fn write(state: &mut u32, depth: u32) -> String {
    if depth == 0 || below(state, 5) == 0 {
        return format!("variable{}", below(state, 20000));
    }
    let arguments: Vec<String> = (0..1 + below(state, 3)).map(|_| write(state, depth - 1)).collect();
    format!("( function{} {} )", below(state, 100), arguments.join(" "))
}

fn parse(words: &mut Peekable<impl Iterator<Item = String>>) -> Expression {
    let word = words.next().unwrap();
    if word != "(" {
        return Expression::Name(word);
    }
    let function = words.next().unwrap();
    let mut arguments = Vec::new();
    while words.next_if(|word| word == ")").is_none() {
        arguments.push(parse(words));
    }
    Expression::Call(function, arguments)
}

fn index(expression: &Expression, caller: &str, callers: &mut BTreeMap<String, Vec<String>>) {
    match expression {
        Expression::Name(name) => callers.entry(name.clone()).or_default().push(caller.to_owned()),
        Expression::Call(function, arguments) => {
            arguments.iter().for_each(|argument| index(argument, function, callers))
        }
    }
}

fn main() {
    let (mut state, mut callers) = (1, BTreeMap::new());
    for _ in 0..30000 {
        let text = write(&mut state, 6);
        index(&parse(&mut text.split(' ').map(str::to_owned).peekable()), "", &mut callers);
    }
    println!("{} uses", callers.values().map(Vec::len).sum::<usize>());
}
