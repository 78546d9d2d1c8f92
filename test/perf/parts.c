/* SPDX-License-Identifier: BSD-3-Clause */

/* The parts of gyre-perf on which its figures and its verdicts rest. */
#include "histogram.h"
#include "ledger.h"
#include "pattern.h"
#include "rounds.h"
#include "units.h"

#include <gyre/base.h>

#include <CUnit/Basic.h>
#include <endian.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#define LENGTH 10001U

static struct histogram first, second;

static void quantiles_are_by_rank(void)
{
	memset(&first, 0, sizeof(first));
	memset(&second, 0, sizeof(second));
	CU_ASSERT(isnan(histogram_quantile(&first, 0.5)));
	for (uint64_t ns = 1; ns <= 200; ns++)
		histogram_add(ns % 2 ? &first : &second, ns);
	histogram_merge(&first, &second);
	CU_ASSERT(histogram_quantile(&first, 0) == 1);
	CU_ASSERT(histogram_quantile(&first, 0.5) == 100);
	CU_ASSERT(histogram_quantile(&first, 0.99) == 198);
	CU_ASSERT(histogram_quantile(&first, 0.999) == 200);
}

static void every_time_is_kept_to_half_a_percent(void)
{
	for (uint64_t ns = 0; ns < UINT64_MAX / 2; ns += ns / 7 + 1) {
		memset(&first, 0, sizeof(first));
		histogram_add(&first, ns);
		CU_ASSERT(histogram_quantile(&first, 0.5) == (double)ns);
		histogram_add(&first, UINT64_MAX);
		CU_ASSERT(fabs(histogram_quantile(&first, 0.5) - (double)ns) <= (double)ns / 200);
	}
}

static struct perf_verify_args call_of(uint64_t run, uint32_t lane, uint64_t sequence)
{
	return (struct perf_verify_args){
		.run = htole64(run),
		.sequence = htole64(sequence),
		.lane = htole32(lane),
		.lane_count = htole32(2),
		.payload_len = htole32(LENGTH),
		.reply_len = htole32(LENGTH),
	};
}

static void each_wrong_byte_counts(void)
{
	static unsigned char bytes[LENGTH];
	const struct iovec whole = { bytes, LENGTH };
	const struct iovec pieces[] = {
		{ bytes, 3 }, { NULL, 0 }, { bytes + 3, 5000 }, { bytes + 5003, LENGTH - 5003 }
	};
	struct perf_verify_args call = call_of(1, 0, 1);

	pattern_fill(&call, PATTERN_TO_SERVER, pieces);
	CU_ASSERT_EQUAL(pattern_check(&call, PATTERN_TO_SERVER, &whole, LENGTH), 0);
	CU_ASSERT_EQUAL(pattern_check(&call, PATTERN_TO_SERVER, &whole, LENGTH - 2), 2);
	CU_ASSERT_EQUAL(pattern_check(&call, PATTERN_TO_SERVER, &whole, LENGTH + 5), 5);
	for (size_t i = 0; i < LENGTH; i++) {
		bytes[i] ^= 0x10;
		CU_ASSERT_EQUAL(pattern_check(&call, PATTERN_TO_SERVER, pieces, LENGTH), 1);
		bytes[i] ^= 0x10;
	}
}

static void misplaced_bytes_are_wrong(void)
{
	static unsigned char bytes[LENGTH];
	const struct iovec whole = { bytes, LENGTH };
	const struct perf_verify_args call = call_of(1, 0, 1);
	const struct perf_verify_args others[] = { call_of(2, 0, 1), call_of(1, 1, 1),
						   call_of(1, 0, 2) };

	pattern_fill(&call, PATTERN_TO_SERVER, &whole);
	CU_ASSERT(pattern_check(&call, PATTERN_TO_CLIENT, &whole, LENGTH) > LENGTH * 0.9);
	for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++)
		CU_ASSERT(pattern_check(&others[i], PATTERN_TO_SERVER, &whole, LENGTH) >
			  LENGTH * 0.9);
	memcpy(bytes, bytes + 4096, 4096);
	CU_ASSERT(pattern_check(&call, PATTERN_TO_SERVER, &whole, LENGTH) > 4096 * 0.9);
}

static uint64_t repeats_after(uint64_t run, uint32_t lane, uint64_t sequence)
{
	struct perf_verify_args call = call_of(run, lane, sequence);

	CU_ASSERT_EQUAL(ledger_enter(&call), 0);
	return ledger_repeats(run);
}

static void only_a_second_time_is_a_repeat(void)
{
	struct perf_verify_args no_such_lane = call_of(1, 2, 1);

	CU_ASSERT_EQUAL(repeats_after(1, 0, 1), 0);
	CU_ASSERT_EQUAL(repeats_after(1, 1, 1), 0);
	CU_ASSERT_EQUAL(repeats_after(2, 0, 1), 0);
	CU_ASSERT_EQUAL(repeats_after(1, 0, 3), 0);
	CU_ASSERT_EQUAL(repeats_after(1, 0, 2), 0);
	CU_ASSERT_EQUAL(repeats_after(1, 0, 3), 1);
	CU_ASSERT_EQUAL(repeats_after(1, 0, 1), 2);
	CU_ASSERT_EQUAL(repeats_after(1, 0, 1000), 2);
	CU_ASSERT_EQUAL(repeats_after(1, 0, 2), 3);
	CU_ASSERT_EQUAL(ledger_repeats(2), 0);
	CU_ASSERT_EQUAL(ledger_enter(&no_such_lane), -EINVAL);
	ledger_clear();
}

static void a_busy_run_outlasts_quiet_ones(void)
{
	repeats_after(1, 0, 1);
	CU_ASSERT_EQUAL(repeats_after(1, 0, 1), 1);
	for (uint64_t run = 3; run < 1000; run++) {
		repeats_after(run, 0, 1);
		repeats_after(2, 0, 1);
	}
	CU_ASSERT_EQUAL(ledger_repeats(1), 0);
	CU_ASSERT_EQUAL(ledger_repeats(2), 996);
	ledger_clear();
}

static void rounds_are_short_and_add_up_to_the_run(void)
{
	const uint64_t duration = 1555 * GYRE_MSEC;

	CU_ASSERT_EQUAL(rounds_count(duration, 0), 15);
	CU_ASSERT_EQUAL(rounds_count(duration, 100), 3);
	CU_ASSERT_EQUAL(rounds_count(duration, 0.001), 1);
	CU_ASSERT_EQUAL(rounds_count(GYRE_MSEC, 0), 1);
	CU_ASSERT_EQUAL(rounds_count(3600 * GYRE_SEC, 0), ROUNDS_MAX);
	for (unsigned rate = 1; rate < 1000000; rate = rate * 3 + 4) {
		unsigned count = rounds_count(duration, rate);
		double calls = 0, time = 0;

		for (unsigned i = 0; i < count; i++) {
			double length = (double)rounds_length(duration, rate, i, count);

			time += length;
			calls += ceil(length * rate / GYRE_SEC);
		}
		CU_ASSERT_DOUBLE_EQUAL(time, duration, count);
		CU_ASSERT_EQUAL(calls, ceil((double)duration * rate / GYRE_SEC));
	}
}

/* The machine is three times slower from the middle of the fifth round on. */
static void a_change_of_speed_shows_in_the_times_and_not_in_their_ratio(void)
{
	const double poll[] = { 1, 1, 1, 1, 1, 3, 3, 3, 3, 3, 3 };
	const double other[] = { 2, 2, 2, 2, 6, 6, 6, 6, 6, 6, NAN };
	struct spread times = rounds_spread(other, NULL, 11);
	struct spread ratio = rounds_spread(other, poll, 11);

	CU_ASSERT(times.low == 2 && times.median == 6 && times.high == 6 && spread_is_wide(times));
	CU_ASSERT(ratio.low == 2 && ratio.median == 2 && ratio.high == 2 && !spread_is_wide(ratio));
	CU_ASSERT(rounds_spread(poll + 4, NULL, 2).median == 2);
	CU_ASSERT(isnan(rounds_spread(other + 10, NULL, 1).median));
	CU_ASSERT_FALSE(spread_is_wide(rounds_spread(other, poll, 0)));
}

static void sizes_read_and_print(void)
{
	static const char *const bad[] = {
		"", "k", "-1", " 1", "1.5k", "4kk", "1t", "17179869185g"
	};
	uint64_t size;

	CU_ASSERT(parse_size("64B", 0, UINT32_MAX, &size) && size == 64);
	CU_ASSERT(parse_size("4K", 0, UINT32_MAX, &size) && size == 4096);
	CU_ASSERT(parse_size("3mib", 0, UINT32_MAX, &size) && size == 3 << 20);
	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
		CU_ASSERT_FALSE(parse_size(bad[i], 0, UINT64_MAX, &size));
	CU_ASSERT_STRING_EQUAL(label_size(0).text, "0 B");
	CU_ASSERT_STRING_EQUAL(label_size(4097).text, "4097 B");
	CU_ASSERT_STRING_EQUAL(label_size(1 << 30).text, "1 GiB");
	CU_ASSERT_STRING_EQUAL(label_count(1002030).text, "1,002,030");
}

int main(void)
{
	if (CU_initialize_registry() != CUE_SUCCESS)
		return EXIT_FAILURE;

	CU_pSuite suite = CU_add_suite("parts", NULL, NULL);

	CU_ADD_TEST(suite, quantiles_are_by_rank);
	CU_ADD_TEST(suite, every_time_is_kept_to_half_a_percent);
	CU_ADD_TEST(suite, each_wrong_byte_counts);
	CU_ADD_TEST(suite, misplaced_bytes_are_wrong);
	CU_ADD_TEST(suite, only_a_second_time_is_a_repeat);
	CU_ADD_TEST(suite, a_busy_run_outlasts_quiet_ones);
	CU_ADD_TEST(suite, rounds_are_short_and_add_up_to_the_run);
	CU_ADD_TEST(suite, a_change_of_speed_shows_in_the_times_and_not_in_their_ratio);
	CU_ADD_TEST(suite, sizes_read_and_print);

	bool passed = CU_basic_run_tests() == CUE_SUCCESS && CU_get_number_of_failures() == 0;

	CU_cleanup_registry();
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
