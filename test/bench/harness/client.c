/*
 * The timed client: one connection, driven by client.py. It is in C so that its own overhead does not reduce
 * the ratio between two systems.
 *
 * Each line of standard input is a command, and each response ends with a line that contains only a period:
 *
 *   sql TEXT       runs a statement and prints the first column of its rows
 *   prepare TEXT   prepares the statement to time, named "timed"; it has one parameter and returns integers
 *   load PATH      reads its parameters: each is a 32-bit length and that many bytes, as in binary COPY
 *   run            runs it once for each parameter, then prints a line for each: nanoseconds and the integers
 *
 * Any error ends the program.
 */
#include <arpa/inet.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <libpq-fe.h>

#define STATEMENT_NAME "timed"
#define BINARY_FORMAT 1

typedef struct Query
{
	char *parameter;
	int length;
	int64_t nanoseconds;
	PGresult *result;
} Query;

static PGconn *connection;
static Query *queries;
static size_t query_count;

static _Noreturn void
exit_with_error(const char *message, const char *detail)
{
	fprintf(stderr, "client: %s: %s\n", message, detail);
	exit(1);
}

static void *
realloc_or_exit(void *memory, size_t bytes)
{
	void *resized = realloc(memory, bytes);

	if (resized == NULL)
		exit_with_error("could not allocate", "out of memory");
	return resized;
}

static PGresult *
check_result(PGresult *result)
{
	if (PQresultStatus(result) != PGRES_COMMAND_OK && PQresultStatus(result) != PGRES_TUPLES_OK)
		exit_with_error("a statement failed", PQerrorMessage(connection));
	return result;
}

static int64_t
get_time_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t) now.tv_sec * 1000000000 + now.tv_nsec;
}

static void
run_sql(const char *text)
{
	PGresult *result = check_result(PQexec(connection, text));

	for (int row = 0; row < PQntuples(result); row++)
		puts(PQgetvalue(result, row, 0));
	PQclear(result);
}

static void
load_parameters(const char *path)
{
	FILE *file = fopen(path, "rb");
	uint32_t length;

	if (file == NULL)
		exit_with_error(path, "could not open");
	while (fread(&length, sizeof length, 1, file) == 1)
	{
		Query query = {.length = (int) ntohl(length)};

		query.parameter = realloc_or_exit(NULL, query.length);
		if (fread(query.parameter, query.length, 1, file) != 1)
			exit_with_error(path, "truncated");
		queries = realloc_or_exit(queries, (query_count + 1) * sizeof(Query));
		queries[query_count++] = query;
	}
	fclose(file);
}

static void
time_queries(void)
{
	static const int format = BINARY_FORMAT;

	for (size_t i = 0; i < query_count; i++)
	{
		Query *query = &queries[i];
		const char *parameter = query->parameter;
		int64_t start = get_time_ns();

		query->result = check_result(PQexecPrepared(connection, STATEMENT_NAME, 1, &parameter, &query->length,
		                                            &format, BINARY_FORMAT));
		query->nanoseconds = get_time_ns() - start;
	}
}

static void
print_results(void)
{
	for (size_t i = 0; i < query_count; i++)
	{
		printf("%lld", (long long) queries[i].nanoseconds);
		for (int row = 0; row < PQntuples(queries[i].result); row++)
		{
			uint32_t id;

			memcpy(&id, PQgetvalue(queries[i].result, row, 0), sizeof id);
			printf(" %u", ntohl(id));
		}
		putchar('\n');
		PQclear(queries[i].result);
	}
}

static void
run_command(const char *command, const char *argument)
{
	if (strcmp(command, "sql") == 0)
		run_sql(argument);
	else if (strcmp(command, "prepare") == 0)
		PQclear(check_result(PQprepare(connection, STATEMENT_NAME, argument, 0, NULL)));
	else if (strcmp(command, "load") == 0)
		load_parameters(argument);
	else if (strcmp(command, "run") == 0)
	{
		time_queries();
		print_results();
	}
	else
		exit_with_error(command, "unknown command");
}

int
main(void)
{
	char *line = NULL;
	size_t capacity = 0;

	connection = PQconnectdb("");
	if (PQstatus(connection) != CONNECTION_OK)
		exit_with_error("could not connect", PQerrorMessage(connection));
	while (getline(&line, &capacity, stdin) > 0)
	{
		char *argument = line + strcspn(line, " \n");

		if (*argument != '\0')
			*argument++ = '\0';
		argument[strcspn(argument, "\n")] = '\0';
		run_command(line, argument);
		puts(".");
		fflush(stdout);
	}
	free(line);
	PQfinish(connection);
	return 0;
}
