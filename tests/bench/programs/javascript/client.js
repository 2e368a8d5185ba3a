const RETRIED = new Set([408, 429, 502, 503]);

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// Waits twice as long after each failure, with some jitter so that clients do not return together.
async function request(url, { attempts = 4, signal, ...options } = {}) {
  for (let attempt = 0; ; attempt += 1) {
    try {
      const response = await fetch(url, { headers: { Accept: "application/json" }, signal, ...options });
      if (response.ok) return await response.json();
      if (!RETRIED.has(response.status) || attempt >= attempts) {
        throw new Error(`${url.pathname} answered ${response.status} ${response.statusText}`);
      }
    } catch (error) {
      if (signal?.aborted || !(error instanceof TypeError) || attempt >= attempts) throw error;
    }
    await sleep(250 * 2 ** attempt * (0.5 + Math.random() / 2));
  }
}

export async function* orders(base, filter) {
  let cursor = null;
  do {
    const url = new URL("/v2/orders", base);
    Object.entries({ ...filter, cursor })
      .filter(([, value]) => value != null)
      .forEach(([name, value]) => url.searchParams.set(name, String(value)));
    const page = await request(url);
    yield* page.items;
    cursor = page.links?.next ?? null;
  } while (cursor !== null);
}

export default async function revenueByCity(base) {
  const totals = {};
  for await (const { customer, lines } of orders(base, { status: "paid" })) {
    const city = customer.address?.city || "unknown";
    totals[city] ??= 0;
    totals[city] += lines.reduce((sum, line) => sum + line.price * line.quantity, 0);
  }
  return Object.keys(totals)
    .sort((a, b) => totals[b] - totals[a])
    .map((city, rank) => `${rank + 1}. ${city}: ${totals[city].toFixed(2)} €`);
}
