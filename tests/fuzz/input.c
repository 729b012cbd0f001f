#include "tests/fuzz/input.h"

#include <string.h>

uint64_t input_number(Input *input, size_t size)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size && input->left > 0; i++, input->left--)
        number |= (uint64_t)*input->next++ << 8 * i;
    return number;
}

unsigned input_below(Input *input, unsigned limit)
{
    return (unsigned)input_number(input, 1) % limit;
}

char *input_text(Input *input)
{
    const char *start = input->left ? (const char *)input->next : "";
    const size_t length = strnlen(start, input->left), taken = MIN(length + 1, input->left);
    char *text = g_strndup(start, length);
    g_ptr_array_add(input->texts, text);
    if (taken > 0)
        input->next += taken;
    input->left -= taken;
    return text;
}
