// A timeline is drawn from points, each of one observation or of several in a row:
//   {first, last, time, endTime, features: [{low, high, shares}], posterior, decisions, labels}
// Times are milliseconds. The last three hold a number for each state or label, and `shares` one for
// each symbol. Whatever is not known is null.

export const milliseconds = (time) => (time === null ? null : new Date(time).getTime());

// From the columns of the history's `timeline`.
export function pointsOf(columns) {
  return columns.t.map((first, at) => {
    const across = (rows) => (rows?.some((row) => row[at]) ? rows.map((row) => row[at] ?? 0) : null);
    return {
      first,
      last: (columns.t[at + 1] ?? columns.last + 1) - 1,
      time: milliseconds(columns.time[at]),
      endTime: milliseconds(columns.end_time[at]),
      features: columns.features.map(({ low, high, shares }) => ({ low: low[at], high: high[at], shares: across(shares) })),
      posterior: across(columns.posterior),
      decisions: across(columns.decisions),
      labels: across(columns.labels),
    };
  });
}

// One point for each `width` observations.
export function coarsened(points, width) {
  const runs = [];
  for (const point of points) {
    const run = runs.at(-1);
    if (run && Math.floor(run[0].first / width) === Math.floor(point.first / width)) run.push(point);
    else runs.push([point]);
  }
  return runs.map((run) => (run.length === 1 ? run[0] : merged(run)));
}

function merged(points) {
  const extreme = (choose, pick) => {
    const known = points.map(pick).filter((value) => value !== null);
    return known.length ? known.reduce((one, other) => choose(one, other)) : null;
  };
  const mean = (pick) => {
    const known = points.filter(pick);
    const weighted = (weigh) => known.reduce((sum, point) => sum + weigh(point) * (point.last - point.first + 1), 0);
    const total = weighted(() => 1);
    return total ? pick(known[0]).map((_, index) => weighted((point) => pick(point)[index]) / total) : null;
  };
  return {
    first: points[0].first,
    last: points.at(-1).last,
    time: extreme(Math.min, (point) => point.time),
    endTime: extreme(Math.max, (point) => point.endTime),
    features: points[0].features.map((_, index) => ({
      low: extreme(Math.min, (point) => point.features[index].low),
      high: extreme(Math.max, (point) => point.features[index].high),
      shares: mean((point) => point.features[index].shares),
    })),
    posterior: mean((point) => point.posterior),
    decisions: mean((point) => point.decisions),
    labels: mean((point) => point.labels),
  };
}
