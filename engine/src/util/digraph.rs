//! Two algorithms on directed graphs, each given as the targets of every node. Neither recurses.

/// The strongly connected components, each before all that it leads to. This is Tarjan's algorithm.
pub(crate) fn components(targets: &[Vec<u32>]) -> Vec<Vec<u32>> {
    const NEW: usize = 0;
    const DONE: usize = usize::MAX;
    // For a node on `open`: the least height on it, from 1, that the node is known to reach.
    let mut low = vec![NEW; targets.len()];
    let (mut open, mut found) = (Vec::new(), Vec::new());
    for root in 0..targets.len() {
        let mut path = Vec::new();
        let mut entering = (low[root] == NEW).then_some(root);
        loop {
            if let Some(node) = entering.take() {
                open.push(node as u32);
                low[node] = open.len();
                path.push((node, open.len(), 0));
            }
            let Some((node, height, next)) = path.last_mut() else { break };
            match targets[*node].get(*next).map(|&target| target as usize) {
                Some(target) if low[target] == NEW => entering = Some(target),
                Some(target) => (low[*node], *next) = (low[*node].min(low[target]), *next + 1),
                None => {
                    if low[*node] == *height {
                        let members = open.split_off(*height - 1);
                        members.iter().for_each(|&member| low[member as usize] = DONE);
                        found.push(members);
                    }
                    path.pop();
                }
            }
        }
    }
    found.reverse();
    found
}

/// Joins each node's value into those of all that it leads to.
pub(crate) fn spread<T: Copy>(values: &mut [T], targets: &[Vec<u32>], join: impl Fn(T, T) -> T) {
    spread_along(&components(targets), values, targets, join);
}

/// Like [`spread`], for a graph whose [`components`] are known.
pub(crate) fn spread_along<T: Copy>(
    components: &[Vec<u32>],
    values: &mut [T],
    targets: &[Vec<u32>],
    join: impl Fn(T, T) -> T,
) {
    for members in components {
        let Some(value) = members.iter().map(|&member| values[member as usize]).reduce(&join) else { continue };
        for &target in members.iter().flat_map(|&member| &targets[member as usize]) {
            values[target as usize] = join(values[target as usize], value);
        }
    }
}
