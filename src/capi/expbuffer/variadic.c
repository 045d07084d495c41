/*
 * What stable Rust cannot do: take "..." and read a va_list.  Everything here is hidden;
 * variadic.rs exports the three entry points and does their work.
 */
#include <stdarg.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

struct buffer;

void oxipq_buffer_format(struct buffer *buffer, bool replace, const char *format, va_list *arguments);

void oxipq_buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	oxipq_buffer_format(buffer, true, format, &arguments);
	va_end(arguments);
}

void oxipq_buffer_append(struct buffer *buffer, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	oxipq_buffer_format(buffer, false, format, &arguments);
	va_end(arguments);
}

bool oxipq_buffer_append_list(struct buffer *buffer, const char *format, va_list list)
{
	/* Where va_list is an array, the address of a parameter is not a va_list *. */
	va_list arguments;

	va_copy(arguments, list);
	oxipq_buffer_format(buffer, false, format, &arguments);
	va_end(arguments);
	return true;
}

long long oxipq_next_int(va_list *arguments)
{
	return va_arg(*arguments, int);
}

long long oxipq_next_long(va_list *arguments)
{
	return va_arg(*arguments, long);
}

long long oxipq_next_long_long(va_list *arguments)
{
	return va_arg(*arguments, long long);
}

double oxipq_next_double(va_list *arguments)
{
	return va_arg(*arguments, double);
}

const void *oxipq_next_pointer(va_list *arguments)
{
	return va_arg(*arguments, const void *);
}

#pragma GCC visibility pop
