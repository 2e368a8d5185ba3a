//! Railmask as a contestant. With `--warm`, it warms each constraint before its first mask.

use bench_contestant::railmask::Railmask;
use bench_contestant::serve;

fn main() -> std::io::Result<()> {
    match std::env::args().nth(1).as_deref() {
        None => serve::<Railmask<false>>(),
        Some("--warm") => serve::<Railmask<true>>(),
        Some(_) => Err(std::io::Error::other("usage: bench-contestant [--warm] < JOBS")),
    }
}
