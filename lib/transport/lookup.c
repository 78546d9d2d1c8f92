/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Looking a host's name up, without holding up the control thread.
 *
 * getaddrinfo() can take any time, and cannot be interrupted. So each query has a thread, which
 * nobody joins, and belongs to the process: it may outlive the runtime that started it. A name has
 * one unanswered query at most, which all of its links share. Its answers therefore come in order,
 * which a channel relies on to tell when its server has left the name.
 *
 * An answer is reused for as long as it took to come. So links that connect in batches wait for a
 * slow name server only once, while a quick one is asked for nearly every attempt.
 */
#include "transport/lookup.h"

#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

#include <gyre/security.h>

#include "env/clock.h"
#include "env/thread.h"
#include "transport/transport.h"

/* What getaddrinfo() gave. */
struct answer {
	int status;
	int system_error; /* errno, if `status` is EAI_SYSTEM */
	struct addrinfo *list;
};

/* `lock` guards all but the host, and the answer of a query that has one. Those do not change. */
struct query {
	struct address address; /* only its host counts */
	struct answer answer;
	uint64_t expires_at; /* no link joins it from then on; NEVER until it has its answer */
	LIST_HEAD(, lookup) lookups;
	LIST_ENTRY(query) entry;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, query) queries;

/* With AI_NUMERICHOST this never waits, and fails for a name. */
static struct answer ask(const struct address *address, int flags)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = flags };
	struct answer answer = { 0 };

	answer.status = getaddrinfo(address->host, NULL, &hints, &answer.list);
	answer.system_error = errno;
	return answer;
}

static void answer_free(struct answer *answer)
{
	if (answer->status == 0)
		freeaddrinfo(answer->list);
}

static uint64_t endpoint_id(const struct sockaddr *address)
{
	uint64_t halves[2];

	if (address->sa_family != AF_INET6)
		return ((const struct sockaddr_in *)address)->sin_addr.s_addr;
	memcpy(halves, &((const struct sockaddr_in6 *)address)->sin6_addr, sizeof(halves));
	return halves[0] * UINT64_C(0x9e3779b97f4a7c15) + halves[1];
}

/* The first address from `from` on, round the list, that the source can reach; else `from`. */
static const struct addrinfo *suit_source(const struct addrinfo *list, const struct addrinfo *from,
					  const struct address_source *source)
{
	const struct addrinfo *entry = from;

	do {
		if (entry->ai_family == source->family)
			break;
		entry = entry->ai_next ?: list;
	} while (entry != from);
	return entry;
}

/* Notes an answer in `lookup`, and picks one of its addresses. */
static int pick(const struct answer *answer, const struct address *address, struct lookup *lookup,
		struct sockaddr_storage *picked)
{
	lookup->complete = answer->status == EAI_NONAME || answer->status == EAI_NODATA;
	errno = answer->system_error;
	if (answer->status == EAI_SYSTEM)
		return fail_errno("cannot look up host \"%s\"", address->host);
	if (answer->status)
		return fail(
			-EHOSTUNREACH,
			"cannot look up host \"%s\": %s; check the name%s, or give an IP address",
			address->host, gai_strerror(answer->status),
			lookup->complete ? "" : " server");

	unsigned count = 0;
	const struct addrinfo *chosen = answer->list;

	do {
		if (count < ENDPOINTS_MAX)
			lookup->found.ids[lookup->found.count++] = endpoint_id(chosen->ai_addr);
		count++;
	} while ((chosen = chosen->ai_next));
	chosen = answer->list;
	for (unsigned skip = lookup->attempt % count; skip > 0 && chosen->ai_next; skip--)
		chosen = chosen->ai_next;
	chosen = suit_source(answer->list, chosen, &address->source);
	lookup->chosen = endpoint_id(chosen->ai_addr);
	lookup->complete = count <= ENDPOINTS_MAX;
	*picked = (struct sockaddr_storage){ 0 };
	memcpy(picked, chosen->ai_addr, chosen->ai_addrlen);
	/* IPv4 and IPv6 keep the port at the same offset. */
	((struct sockaddr_in *)picked)->sin_port = htons(address->port);
	return 0;
}

static int resolve(const struct address *address, int flags, struct lookup *lookup,
		   struct sockaddr_storage *picked)
{
	struct answer answer = ask(address, flags);
	int error = pick(&answer, address, lookup, picked);

	answer_free(&answer);
	return error;
}

static bool is_numeric(const struct address *address)
{
	struct answer answer = ask(address, AI_NUMERICHOST);

	answer_free(&answer);
	return answer.status == 0;
}

static struct link *link_of(struct lookup *lookup)
{
	return container_of(lookup, struct link, lookup);
}

static void *run_query(void *arg)
{
	struct query *query = arg;
	uint64_t asked_at = clock_now();
	struct answer answer = ask(&query->address, 0);
	uint64_t now = clock_now();
	struct lookup *lookup;

	pthread_mutex_lock(&lock);
	query->answer = answer;
	query->expires_at = answer.status == 0 ? now + (now - asked_at) : 0;
	LIST_FOREACH(lookup, &query->lookups, entry)
		control_post(link_control(link_of(lookup)), &lookup->resume);
	pthread_mutex_unlock(&lock);
	return NULL;
}

/* With the lock: the query that a link to the host may join, or NULL. Frees spent ones. */
static struct query *query_find(const struct address *address)
{
	uint64_t now = clock_now();
	struct query *found = NULL, *next;

	for (struct query *query = LIST_FIRST(&queries); query; query = next) {
		next = LIST_NEXT(query, entry);
		if (now < query->expires_at) {
			if (strcmp(query->address.host, address->host) == 0)
				found = query;
		} else if (LIST_EMPTY(&query->lookups)) {
			LIST_REMOVE(query, entry);
			answer_free(&query->answer);
			free(query);
		}
	}
	return found;
}

/* With the lock, on the control thread, whose cores the query's thread shares. */
static int query_start(const struct address *address, struct query **result)
{
	struct query *query = malloc(sizeof(*query));
	pthread_t thread;
	cpu_set_t cores;

	if (!query)
		return fail_errno("cannot look up host \"%s\"", address->host);
	*query = (struct query){ .address = *address, .expires_at = NEVER };
	sched_getaffinity(0, sizeof(cores), &cores);

	int error = thread_start(&thread, "gyre-lookup", &cores, run_query, query);

	if (error) {
		free(query);
		return error;
	}
	pthread_detach(thread);
	LIST_INSERT_HEAD(&queries, query, entry);
	*result = query;
	return 0;
}

/* A link that was cancelled after this job was posted still exists: a later job frees it. */
static void resume(struct job *job)
{
	struct lookup *lookup = container_of(job, struct lookup, resume);
	struct link *link = link_of(lookup);
	struct sockaddr_storage peer;

	if (!lookup->query)
		return;

	int error = pick(&lookup->query->answer, &link->address, lookup, &peer);

	lookup_cancel(link);
	lookup->answered_at = clock_now();
	link_break(link, error ? error : lookup->connect(link, &peer));
}

int lookup_start(struct link *link, lookup_fn connect)
{
	struct lookup *lookup = &link->lookup;
	struct sockaddr_storage peer;
	int error;

	if (is_numeric(&link->address)) {
		error = resolve(&link->address, AI_NUMERICHOST, lookup, &peer);
		return error ? error : connect(link, &peer);
	}
	lookup->connect = connect;
	lookup->resume.run = resume;

	pthread_mutex_lock(&lock);
	lookup->query = query_find(&link->address);
	error = lookup->query ? 0 : query_start(&link->address, &lookup->query);
	if (lookup->query) {
		LIST_INSERT_HEAD(&lookup->query->lookups, lookup, entry);
		if (lookup->query->expires_at == NEVER)
			lookup->answered_at = NEVER;
		else
			control_post(link_control(link), &lookup->resume);
	}
	pthread_mutex_unlock(&lock);
	return error;
}

void lookup_cancel(struct link *link)
{
	if (!link->lookup.query)
		return;
	pthread_mutex_lock(&lock);
	LIST_REMOVE(&link->lookup, entry);
	pthread_mutex_unlock(&lock);
	link->lookup.query = NULL;
}

static bool host_has_ipv6(void)
{
	int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return errno != EAFNOSUPPORT;
	close(fd);
	return true;
}

/* The address to listen on. getaddrinfo() would take "*" for loopback. */
static int resolve_local(const struct address *address, struct sockaddr_storage *resolved)
{
	if (!address_is_any(address))
		return resolve(address, 0, &(struct lookup){ 0 }, resolved);
	/* The transport has IPv6's wildcard take IPv4 too. Both wildcards are all zeros. */
	*resolved = (struct sockaddr_storage){ .ss_family = host_has_ipv6() ? AF_INET6 : AF_INET };
	((struct sockaddr_in *)resolved)->sin_port = htons(address->port);
	return 0;
}

static int resolve_listener(void *arg)
{
	struct listener *listener = arg;

	return resolve_local(&listener->address, &listener->resolved);
}

int lookup_listener(struct listener *listener)
{
	if (listener->resolved.ss_family != AF_UNSPEC)
		return 0;
	if (address_has_source(&listener->address))
		return fail(-EINVAL,
			    "address \"%s\" has a source, which only a client's can; to listen on "
			    "one port, give that port's IP address as the host",
			    listener->address.text);
	return control_detour(listener->gyre->control, resolve_listener, listener);
}

static bool is_loopback(const struct sockaddr_storage *address)
{
	const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address)->sin6_addr;

	if (address->ss_family == AF_INET)
		return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
		       IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(v6) ||
	       (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

int gyre_address_is_local(const char *text, bool *is_local)
{
	struct sockaddr_storage resolved;
	struct address address;
	int error = address_parse(&address, text, strlen(text));

	if (!error && address.transport->has_ports)
		error = resolve_local(&address, &resolved);
	if (!error)
		*is_local = !address.transport->has_ports || is_loopback(&resolved);
	return error;
}
