#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

enum status { OK = 0, UNDERFLOW, OVERFLOW, UNKNOWN_WORD };

static const char *const MESSAGES[] = {
    [UNDERFLOW] = "too few operands",
    [OVERFLOW] = "the stack is full",
    [UNKNOWN_WORD] = "expected a number or one of \"+-*/\"",
};

struct stack {
    double values[64];
    int depth;
};

/*
 * Evaluates one line in reverse Polish notation, such as "3 4 + 2 *".
 * The result is left on top of the stack.
 */
static enum status evaluate(struct stack *stack, char *line) {
    while (*line) {
        if (isspace((unsigned char)*line)) {
            line++;
        } else if (isdigit((unsigned char)*line)) {
            if (stack->depth == sizeof stack->values / sizeof stack->values[0]) return OVERFLOW;
            stack->values[stack->depth++] = strtod(line, &line);
        } else {
            if (stack->depth < 2) return UNDERFLOW;
            double right = stack->values[--stack->depth], *left = &stack->values[stack->depth - 1];
            switch (*line++) {
            case '+': *left += right; break;
            case '-': *left -= right; break;
            case '*': *left *= right; break;
            case '/': *left /= right; break;
            default: return UNKNOWN_WORD;
            }
        }
    }
    return stack->depth > 0 ? OK : UNDERFLOW;
}

int main(void) {
    char line[256];
    for (unsigned number = 1; fgets(line, sizeof(line), stdin); number++) {
        struct stack stack = {0};
        enum status status = evaluate(&stack, line);
        if (status != OK) {
            fprintf(stderr, "line %u: %s\n", number, MESSAGES[status]);
            continue;
        }
        printf("%.6g\n", stack.values[stack.depth - 1]);
    }
    return EXIT_SUCCESS;
}
