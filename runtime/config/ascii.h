/* Letter case and blanks, whatever the application's locale: in Turkish, tolower('I') is no 'i'. */
#ifndef GPUMEM_CONFIG_ASCII_H
#define GPUMEM_CONFIG_ASCII_H

#include <stdbool.h>
#include <string.h>

#define ASCII_BLANKS " \t\v\f"

static inline char ascii_lower(char letter)
{
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

static inline void ascii_lower_all(char *text)
{
    for (; *text; text++)
        *text = ascii_lower(*text);
}

/* Ignores case. */
static inline bool ascii_equal(const char *left, const char *right)
{
    for (; *left && ascii_lower(*left) == ascii_lower(*right); left++)
        right++;
    return !*left && !*right;
}

static inline bool ascii_is_blank(char letter)
{
    return letter && strchr(ASCII_BLANKS, letter);
}

/* Cuts blanks off the end, and returns what follows those at the start. */
static inline char *ascii_trim(char *text)
{
    text += strspn(text, ASCII_BLANKS);
    size_t length = strlen(text);
    while (length && ascii_is_blank(text[length - 1]))
        length--;
    text[length] = '\0';
    return text;
}

#endif
