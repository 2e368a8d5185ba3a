// What the tests in C share. A failed check names its line and ends the program.

#include <railmask.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check_at(__LINE__, (condition), #condition)
#define OK(call) ok_at(__LINE__, (call))
// The call fails with this kind, and with these words in its message.
#define FAILS(call, kind, words) fails_at(__LINE__, (call), (kind), (words))

static inline void check_at(int line, bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "line %d: %s\n", line, what);
    exit(1);
}

static inline void ok_at(int line, const railmask_error *error) {
    check_at(line, !error, error ? error->message : "");
}

static inline void fails_at(int line, railmask_error *error, railmask_error_kind kind, const char *words) {
    check_at(line, error, "there was no error");
    check_at(line, error->kind == kind && strstr(error->message, words), error->message);
    railmask_error_free(error);
}

static inline bool has_text(const railmask_guide *guide, const char *expected) {
    size_t len;
    const char *text = railmask_guide_text(guide, &len);
    return len == strlen(expected) && memcmp(text, expected, len) == 0;
}

// Frees the string.
static inline bool contains(char *string, const char *words) {
    const bool found = string && strstr(string, words);
    if (string && !found) fprintf(stderr, "found %s\n", string);
    railmask_string_free(string);
    return found;
}
