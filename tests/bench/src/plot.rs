//! The plot: time against percentile, both on logarithmic axes, so that the tails show.

use std::fmt::{self, Write};

use crate::race::{Entrant, Scope};

const COLOURS: [&str; 3] = ["#0072b2", "#d55e00", "#009e73"];
const DASHES: [&str; 3] = ["none", "7 4", "2 3"];
const SIZE: (f64, f64) = (340.0, 260.0);

/// Of up to three entrants, on the cases that they all pass.
pub fn percentiles(entrants: &[&Entrant]) -> Result<String, fmt::Error> {
    let mut svg = String::from(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 360" font-family="sans-serif" font-size="12">"#,
    );
    svg += r#"<rect width="860" height="360" fill="white"/>"#;
    let times: Vec<_> = entrants
        .iter()
        .map(|entrant| [Scope::Steps, Scope::FirstMasks].map(|scope| entrant.times(scope, entrants)))
        .collect();
    // Each panel with the nines of its last percentile, and the powers of ten of its times in µs.
    for (panel, (title, nines, powers)) in [("One step", 4, -1..=4), ("First mask", 3, 1..=7)].into_iter().enumerate() {
        let x = |share: f64| SIZE.0 * -(1.0 - share).log10() / f64::from(nines);
        let y = |time: f64| {
            (SIZE.1 * (f64::from(*powers.end()) - time.log10()) / f64::from(powers.end() - powers.start()))
                .clamp(0.0, SIZE.1)
        };
        write!(
            svg,
            r#"<g transform="translate({} 40)"><text y="-16" font-size="15" font-weight="bold">{title}</text>"#,
            64 + 430 * panel
        )?;
        for power in powers.clone() {
            let (at, unit) = (y(10f64.powi(power)), (power / 3).clamp(0, 2));
            let label = format!("{} {}", 10f64.powi(power - 3 * unit), ["µs", "ms", "s"][unit as usize]);
            write!(
                svg,
                r##"<path d="M0 {at:.1}H{}" stroke="#ddd"/><text x="-6" y="{:.1}" text-anchor="end">{label}</text>"##,
                SIZE.0,
                at + 4.0
            )?;
        }
        for percent in [50.0, 90.0, 99.0, 99.9, 99.99].into_iter().take(nines as usize + 1) {
            let at = x(percent / 100.0);
            write!(
                svg,
                r##"<path d="M{at:.1} 0V{}" stroke="#ddd"/><text x="{at:.1}" y="{}" text-anchor="middle">p{percent}</text>"##,
                SIZE.1,
                SIZE.1 + 16.0
            )?;
        }
        for ((times, colour), dashes) in times.iter().zip(COLOURS).zip(DASHES) {
            let shares = (1..=100).map(|point| 1.0 - 10f64.powf(-f64::from(nines * point) / 100.0));
            let points: Vec<_> =
                shares.map(|share| format!("{:.1},{:.1}", x(share), y(times[panel].at(share)))).collect();
            write!(
                svg,
                r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="2.5" stroke-dasharray="{dashes}"/>"#,
                points.join(" ")
            )?;
        }
        svg += "</g>\n";
    }
    for (index, ((entrant, colour), dashes)) in entrants.iter().zip(COLOURS).zip(DASHES).enumerate() {
        let left = 64 + 150 * index;
        write!(svg, r#"<path d="M{left} 342h32" stroke="{colour}" stroke-width="2.5" stroke-dasharray="{dashes}"/>"#)?;
        write!(svg, r#"<text x="{}" y="346">{}</text>"#, left + 38, entrant.name())?;
    }
    Ok(svg + "</svg>\n")
}
