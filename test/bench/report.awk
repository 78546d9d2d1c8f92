# SPDX-License-Identifier: BSD-3-Clause
#
# Prints one group's rows of the table.
# Usage: awk -v group=GROUP -f samples.awk -f report.awk CASES SAMPLES
# Exits with 1 if a row could not be measured.

function with_commas(number) {
	if (number < 1000)
		return number
	return with_commas(int(number / 1000)) sprintf(",%03d", number % 1000)
}

function figure(value) {
	if (value >= 100 || value == 0)
		return with_commas(int(value + 0.5))
	return sprintf(value >= 10 ? "%.1f" : value >= 1 ? "%.2f" : "%.3f", value)
}

# A limit is as in "<= 1.15".
function meets(value, limit,    part) {
	split(limit, part, " ")
	if (value == part[2] + 0)
		return part[1] ~ /=/
	return part[1] ~ /</ ? value < part[2] + 0 : value > part[2] + 0
}

function verdict(value, limit, otherwise) {
	return limit == "" ? "" : limit ": " (meets(value, limit) ? "yes" : otherwise)
}

# Only samples of the same round are compared, since the machine's speed drifts.
function print_row(row,    field, round, count, ours, theirs, ratios, result, peer, ratio) {
	split(row, field, / *\| */)
	for (round = 1; round <= rounds; round++) {
		if (!((round, field[4]) in sample) || (field[5] != "" && !(sample[round, field[5]] > 0)))
			continue
		ours[++count] = sample[round, field[4]]
		theirs[count] = field[5] == "" ? 1 : sample[round, field[5]]
		ratios[count] = ours[count] / theirs[count]
	}
	if (!count) {
		printf "| %s | %s | **not measured** | %s | | 0 | %s | %s |\n", group, field[2],
			field[6], field[7], field[8]
		return 1
	}
	result = median(ratios, count)
	if (field[5] != "") {
		peer = figure(median(theirs, count)) " (" field[6] ")"
		ratio = sprintf("%.2f (%.2f to %.2f)", result, ratios[1], ratios[count])
	}
	printf "| %s | %s | %s %s | %s | %s | %d | %s | %s |\n", group, field[2],
		figure(median(ours, count)), field[3], peer, ratio, count,
		verdict(result, field[7], "**no**"), verdict(result, field[8], "no")
	return 0
}

FILENAME == ARGV[1] {
	if ($1 == (group == "lab" ? "rdma" : group))
		rows[++row_count] = $0
	next
}

END {
	for (i = 1; i <= row_count; i++)
		missing += print_row(rows[i])
	exit missing > 0
}
