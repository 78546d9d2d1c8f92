# SPDX-License-Identifier: BSD-3-Clause
#
# Reads samples, which are lines "ROUND NAME VALUE", for the program that follows this one.

# It leaves the values sorted.
function median(values, count,    i, j, value) {
	for (i = 2; i <= count; i++) {
		value = values[i]
		for (j = i; j > 1 && values[j - 1] > value; j--)
			values[j] = values[j - 1]
		values[j] = value
	}
	return (values[int((count + 1) / 2)] + values[int(count / 2) + 1]) / 2
}

NF == 3 && $3 ~ /^[0-9.]+(e[-+]?[0-9]+)?$/ {
	sample[$1, $2] = $3 + 0
	if ($1 + 0 > rounds)
		rounds = $1 + 0
}
