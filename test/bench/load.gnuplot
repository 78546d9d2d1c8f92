# SPDX-License-Identifier: BSD-3-Clause
#
# Draws the points that load-points prints, as SVG. Usage: gnuplot -c load.gnuplot POINTS

# A background of its own keeps it readable on a dark page. The colours suit colour blindness.
set terminal svg size 760,720 dynamic font "sans-serif,13" background "#fbfbf8"
set linetype 1 linecolor "#0072b2" linewidth 2 pointtype 7 pointsize 0.6
set linetype 2 linecolor "#d55e00" linewidth 2 pointtype 5 pointsize 0.6
set linetype 3 linecolor "#009e73" linewidth 2 pointtype 9 pointsize 0.7 dashtype (6, 4)
set style data linespoints
set border 3 linecolor "#555555"
set tics nomirror out scale 0.5, 0
set grid linecolor "#dddddd" dashtype solid

modes = "poll event adaptive"
points(mode) = sprintf("< grep '^%s ' '%s'", mode, ARG1)
draw = "plot for [mode in modes] points(mode) using 2:figure title mode"

set multiplot layout 3, 1 margins 0.135, 0.96, 0.09, 0.88 spacing 0.04 \
	title "Echo of 4 KiB over shared memory, both ends in the same mode"
set logscale xy
set xrange [1500:2500000]
set format x ""
set format y "%6g" # one width, so that the three labels line up

set key at screen 0.535, 0.93 center horizontal
set ylabel "p50 round trip (µs)"
figure = 3
@draw

unset key
set ylabel "p99 round trip (µs)"
figure = 4
@draw

unset logscale y
set yrange [0:105]
set ytics 25
set ylabel "CPU of the busier end (%)"
set format x "%.0s%c"
set xlabel "offered load (calls/s)"
figure = 5
@draw

unset multiplot
