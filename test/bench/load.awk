# SPDX-License-Identifier: BSD-3-Clause
#
# Prints the points of the load plot, as lines "MODE OFFERED P50 P99 CPU" in no order.
# Usage: awk -f samples.awk -f load.awk SAMPLES

function median_of(name,    round, count, values) {
	for (round = 1; round <= rounds; round++) {
		if ((round, name) in sample)
			values[++count] = sample[round, name]
	}
	return median(values, count)
}

# A point is named as in "event-1000".
sub(/\.p50$/, "", $2) {
	points[$2]
}

# Beyond what a mode can carry, the latency is a backlog that grows for as long as the run lasts.
END {
	for (point in points) {
		split(point, part, "-")
		if (median_of(point ".rate") >= 0.95 * part[2])
			print part[1], part[2], median_of(point ".p50"), median_of(point ".p99"),
				median_of(point ".cpu")
	}
}
