//! Railmask as a contestant by itself, which builds without the runner.

fn main() -> std::io::Result<()> {
    bench_contestant::serve::<bench_contestant::railmask::Railmask>()
}
