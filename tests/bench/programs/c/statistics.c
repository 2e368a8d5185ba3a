#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include "readings.h"

#ifndef TOLERANCE
#define TOLERANCE 1e-9
#endif

typedef int (*Comparison)(const void *, const void *);

static int ascending(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

// Welford's method: one pass, and no loss of precision in a long series.
static void moments(const double *restrict values, size_t count, double *mean, double *deviation) {
    double squares = 0.0;
    *mean = 0.0;
    for (size_t i = 0; i < count; i++) {
        double step = values[i] - *mean;
        *mean += step / (double)(i + 1);
        squares += step * (values[i] - *mean);
    }
    *deviation = count > 1 && squares > TOLERANCE ? sqrt(squares / (count - 1)) : 0.0;
}

int summarise(const char *path) {
    int result = -1;
    size_t count = 0, room = 1024;
    double *values = malloc(room * sizeof *values), mean, deviation;
    FILE *file = fopen(path, "r");
    if (!file || !values) goto done;

    do {
        if (count == room) {
            double *larger = realloc(values, (room *= 2) * sizeof(double));
            if (larger == NULL) goto done;
            values = larger;
        }
    } while (fscanf(file, "%lf", values + count) == 1 && ++count);
    if (count == 0) goto done;

    Comparison order = ascending;
    qsort(values, count, sizeof(double), order);
    moments(values, count, &mean, &deviation);
    printf("%zu readings: mean %.2f °C ± %.2f, "
           "median %.2f\n", count, mean, deviation, values[count / 2]);
    result = 0;
done:
    if (file) fclose(file);
    free(values); /* free(NULL) does nothing */
    return result;
}
