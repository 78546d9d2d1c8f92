/* SPDX-License-Identifier: BSD-3-Clause */

/* Serving metrics over HTTP. Each scrape is one look, so an idle exporter costs nothing. */
#include "exporter.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "console.h"
#include "host_port.h"

#define CONNECTIONS_MAX 64U
#define IDLE_SECONDS    30U

struct exporter {
	struct process *process; /* its pid is 0 if all processes are served */
	struct follower follower;
	size_t others; /* how many processes of other users the latest scrape found */
};

static void add_view(json_t *views, json_t *view, const struct process *process)
{
	json_array_append_new(
		views,
		view ?: json_pack("{ss sb}", "id", process_id(process).text, "failed", true));
}

/* An exporter that runs as the wrong user serves nothing, and its log must say why. */
static json_t *list_processes(struct exporter *exporter)
{
	json_t *listing = listing_of_all();
	g_autofree char *others = listing_explain_others(listing);

	if (others && exporter->others == 0)
		console_say("%s", others);
	exporter->others = count_of(listing, "others");
	return listing;
}

static GString *scrape(struct exporter *exporter)
{
	struct process *process = exporter->process;
	g_autoptr(json_t) listing = process->pid ? NULL : list_processes(exporter);
	g_autoptr(json_t) views = json_array();

	if (process->pid)
		add_view(views, follower_look(&exporter->follower, process), process);
	for_each_record(entry, listing, "processes") {
		struct process each = *process;

		process_choose(&each, entry);
		add_view(views, process_look(&each), &each);
	}
	for (size_t i = 0; i < json_array_size(views); i++)
		identities_add(json_array_get(views, i));
	return metrics_of(views, exporter->others);
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, GString *body)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(body->len, body->str, MHD_RESPMEM_MUST_COPY);

	g_string_free(body, true);
	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, "Content-Type",
				"text/plain; version=0.0.4; charset=utf-8");
	MHD_add_response_header(response, "Allow", "GET, HEAD");

	enum MHD_Result result = MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result handle(void *exporter, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_len, void **state)
{
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, g_string_new("Use GET.\n"));
	if (strcmp(path, "/metrics") != 0 && strcmp(path, "/") != 0)
		return respond(connection, MHD_HTTP_NOT_FOUND, g_string_new("See /metrics.\n"));
	return respond(connection, MHD_HTTP_OK, scrape(exporter));
}

static bool has_ipv6(void)
{
	int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

/* "PORT" is on the loopback address, ":PORT" on every IPv4 address, and "*:PORT" on every one. */
static struct addrinfo *resolve(const char *address)
{
	char host[NI_MAXHOST] = "127.0.0.1";
	uint32_t port;
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE };
	struct addrinfo *found = NULL;

	if (!parse_count(address, 0, UINT16_MAX, &port) &&
	    !host_port_split(address, host, sizeof(host), &port)) {
		console_say("--prometheus takes PORT, HOST:PORT or [IPV6]:PORT, not \"%s\"",
			    address);
		return NULL;
	}
	if (strcmp(host, "*") == 0)
		g_strlcpy(host, has_ipv6() ? "::" : "", sizeof(host));

	int error = getaddrinfo(*host ? host : NULL, label_printf("%u", port).text, &hints, &found);

	if (error)
		console_say("cannot resolve \"%s\": %s", host, gai_strerror(error));
	return error ? NULL : found;
}

static int listen_on(const struct addrinfo *address)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	/* So that "::" takes IPv4 too, whatever the host's default is. */
	if (fd >= 0 && address->ai_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
	    bind(fd, address->ai_addr, address->ai_addrlen) == 0 &&
	    listen(fd, CONNECTIONS_MAX) == 0)
		return fd;

	int error = -errno;

	if (fd >= 0)
		close(fd);
	return error;
}

static void announce(int fd)
{
	struct sockaddr_storage bound = { 0 };
	socklen_t length = sizeof(bound);
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

	getsockname(fd, (struct sockaddr *)&bound, &length);
	getnameinfo((struct sockaddr *)&bound, length, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	console_say(bound.ss_family == AF_INET6 ? "listening on http://[%s]:%s/metrics"
						: "listening on http://%s:%s/metrics",
		    host, port);
}

int exporter_run(struct process *process, const char *address)
{
	struct exporter exporter = { .process = process };
	struct addrinfo *found = resolve(address);
	int fd = -EADDRNOTAVAIL;
	sigset_t stop;

	if (!found)
		return EXIT_USAGE;
	for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next)
		fd = listen_on(each);
	freeaddrinfo(found);
	if (fd < 0)
		return console_fail(EXIT_FAILURE, "cannot listen on %s: %s", address,
				    strerror(-fd));

	sigemptyset(&stop);
	sigaddset(&stop, SIGINT);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);

	/* So that the log tells of other users, and a restart before the first scrape is seen. */
	if (!process->pid)
		json_decref(list_processes(&exporter));
	else if (*process->tag)
		json_decref(follower_look(&exporter.follower, process));

	struct MHD_Daemon *daemon = MHD_start_daemon(
		MHD_USE_AUTO_INTERNAL_THREAD, 0, NULL, NULL, handle, &exporter,
		MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);

	if (!daemon)
		return console_fail(EXIT_FAILURE, "cannot start the HTTP server");
	announce(fd);
	sigwait(&stop, &(int){ 0 });
	MHD_stop_daemon(daemon);
	follower_forget(&exporter.follower);
	return EXIT_SUCCESS;
}
