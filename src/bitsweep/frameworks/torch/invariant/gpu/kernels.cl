// The kernels of engine.py, in the order of order.py. source.py puts the dialect, the constants and the functions first.
// One kernel is built at a time, chosen by a macro. An argument that is not used may be any buffer.

#ifdef PRODUCT

#ifdef STORED_FLOAT32
typedef float Stored;
#define ENTRY(x, index) x[index]
#else
typedef unsigned short Stored;
#ifdef STORED_BFLOAT16
#define ENTRY(x, index) float_of_bits((unsigned int)x[index] << 16)
#else
#define ENTRY(x, index) half_at(x, index)
#endif
#endif

// A group makes TILE by TILE results, one to a thread, from CHAINS terms of each line at a time.
KERNEL run(GLOBAL float *out, GLOBAL const float *bias,
           GLOBAL const Stored *left, GLOBAL const i64 *left_matrices, GLOBAL const i64 *left_lines, GLOBAL const i64 *left_terms,
           GLOBAL const Stored *right, GLOBAL const i64 *right_matrices, GLOBAL const i64 *right_lines, GLOBAL const i64 *right_terms,
           i64 rows, i64 columns, i64 terms, i64 left_count, i64 bias_by_row, i64 bias_by_column) {
    SHARED float lefts[TILE][CHAINS + 1], rights[TILE][CHAINS + 1];
    const i64 across = (columns + TILE - 1) / TILE, down = (rows + TILE - 1) / TILE, batch = GROUP / (across * down);
    const i64 first_row = GROUP / across % down * TILE, first_column = GROUP % across * TILE;
    const int own_row = THREAD / TILE, own_column = THREAD % TILE;
    float sums[OWN_CHAINS];
    for (int chain = 0; chain < OWN_CHAINS; chain++) sums[chain] = 0.0f;
    for (i64 first = 0; first < terms; first += CHAINS) {
        for (int i = THREAD; i < TILE * CHAINS; i += TILE * TILE) {
            const int line = i / CHAINS, step = i % CHAINS;
            const i64 term = first + step, row = first_row + line, column = first_column + line;
            lefts[line][step] = term < terms && row < rows
                ? ENTRY(left, left_matrices[batch] + left_lines[row] + left_terms[term]) : 0.0f;
            rights[line][step] = term < terms && column < columns
                ? ENTRY(right, right_matrices[batch] + right_lines[column] + right_terms[term]) : 0.0f;
        }
        WAIT_FOR_GROUP();
#pragma unroll
        for (int step = 0; step < CHAINS; step++)
            sums[step % OWN_CHAINS] = fma(lefts[own_row][step], rights[own_column][step], sums[step % OWN_CHAINS]);
        WAIT_FOR_GROUP();
    }
#pragma unroll
    for (int apart = OWN_CHAINS / 2; apart > 0; apart /= 2)
#pragma unroll
        for (int chain = 0; chain < apart; chain++) sums[chain] += sums[chain + apart];
    const i64 row = first_row + own_row, column = first_column + own_column;
    if (row < rows && column < columns) {
        float result = sums[0] + 0.0f;
        if (bias_by_row) result += bias[batch % left_count * rows + row];
        if (bias_by_column) result += bias[column];
        out[(batch * rows + row) * columns + column] = result;
    }
}

#elif defined(EACH)

KERNEL run(GLOBAL float *out, GLOBAL const float *x, GLOBAL const float *y, i64 entries) {
    const i64 i = GROUP * (TILE * TILE) + THREAD;
    if (i < entries) out[i] = (float)chosen(x[i], y[i]);
}

#elif defined(BATCH_NORM)

KERNEL run(GLOBAL float *out, GLOBAL const float *x, GLOBAL const float *means, GLOBAL const float *variances,
           GLOBAL const float *weight, GLOBAL const float *bias, i64 entries, i64 length, i64 channels, double epsilon) {
    const i64 i = GROUP * (TILE * TILE) + THREAD, channel = i / length % channels;
    if (i < entries) {
        const double scale = (double)weight[channel] / sqrt((double)variances[channel] + epsilon);
        out[i] = (float)fma((double)x[i] - (double)means[channel], scale, (double)bias[channel]);
    }
}

#else

// In the kernels from here on a group has one row, and each of its CHAINS threads has one chain.

FUNCTION double by_halves(double own, SHARED_POINTER double *all) {
    all[THREAD] = own;
    WAIT_FOR_GROUP();
    for (int apart = CHAINS / 2; apart > 0; apart /= 2) {
        if (THREAD < apart) all[THREAD] += all[THREAD + apart];
        WAIT_FOR_GROUP();
    }
    const double total = all[0];
    WAIT_FOR_GROUP();
    return total;
}

FUNCTION float largest_in_group(float own, SHARED_POINTER double *all) {
    all[THREAD] = own;
    WAIT_FOR_GROUP();
    double largest = all[0];
    for (int chain = 1; chain < CHAINS; chain++) largest = all[chain] > largest ? all[chain] : largest;
    WAIT_FOR_GROUP();
    return (float)largest;
}

FUNCTION double sum_of(GLOBAL const float *row, i64 length, SHARED_POINTER double *all) {
    double total = 0.0;
    for (i64 i = THREAD; i < length; i += CHAINS) total += (double)row[i];
    return by_halves(total, all);
}

FUNCTION double squares_about(double centre, GLOBAL const float *row, i64 length, SHARED_POINTER double *all) {
    double total = 0.0;
    for (i64 i = THREAD; i < length; i += CHAINS) total = fma((double)row[i] - centre, (double)row[i] - centre, total);
    return by_halves(total, all);
}

#if defined(SUM_VALUES) || defined(SUM_SQUARES) || defined(SUM_DEVIATIONS)

KERNEL run(GLOBAL float *out, GLOBAL const float *x, i64 length, double divisor, i64 root) {
    SHARED double all[CHAINS];
    GLOBAL const float *row = x + GROUP * length;
#ifdef SUM_VALUES
    const double total = sum_of(row, length, all);
#elif defined(SUM_SQUARES)
    const double total = squares_about(0.0, row, length, all);
#else
    const double total = squares_about(sum_of(row, length, all) / (double)length, row, length, all);
#endif
    if (THREAD == 0) out[GROUP] = (float)(root ? sqrt(total / divisor) : total / divisor);
}

#elif defined(SOFTMAX)

KERNEL run(GLOBAL float *out, GLOBAL const float *x, i64 length, i64 is_log) {
    SHARED double all[CHAINS];
    GLOBAL const float *row = x + GROUP * length;
    GLOBAL float *results = out + GROUP * length;
    float own = HIDDEN;
    for (i64 i = THREAD; i < length; i += CHAINS) own = row[i] > own ? row[i] : own;
    const double largest = largest_in_group(own, all);
    for (i64 i = THREAD; i < length; i += CHAINS) results[i] = (float)our_exp((double)row[i] - largest);
    const double total = sum_of(results, length, all);
    const double by_row = is_log ? our_log(total) : 1.0 / total;
    for (i64 i = THREAD; i < length; i += CHAINS)
        results[i] = (float)(is_log ? ((double)row[i] - largest) - by_row : (double)results[i] * by_row);
}

#elif defined(LAYER_NORM)

KERNEL run(GLOBAL float *out, GLOBAL float *means, GLOBAL float *scales, GLOBAL const float *x, GLOBAL const float *weight,
           GLOBAL const float *bias, i64 length, i64 has_weight, i64 has_bias, double epsilon) {
    SHARED double all[CHAINS];
    GLOBAL const float *row = x + GROUP * length;
    const double mean = sum_of(row, length, all) / (double)length;
    const double scale = 1.0 / sqrt(squares_about(mean, row, length, all) / (double)length + epsilon);
    for (i64 i = THREAD; i < length; i += CHAINS)
        out[GROUP * length + i] = (float)fma(
            ((double)row[i] - mean) * scale, has_weight ? (double)weight[i] : 1.0, has_bias ? (double)bias[i] : 0.0);
    if (THREAD == 0) {
        means[GROUP] = (float)mean;
        scales[GROUP] = (float)scale;
    }
}

#elif defined(ATTENTION)

FUNCTION float score(GLOBAL const float *query, GLOBAL const float *key, float scale, float bias) {
    if (bias == HIDDEN) return HIDDEN;
    float sums[SCORE_CHAINS];
    for (int chain = 0; chain < SCORE_CHAINS; chain++) sums[chain] = 0.0f;
    for (int first = 0; first < WIDTH; first += SCORE_CHAINS)
        for (int chain = 0; chain < SCORE_CHAINS; chain++)
            sums[chain] = fma(query[first + chain], key[first + chain], sums[chain]);
    for (int apart = SCORE_CHAINS / 2; apart > 0; apart /= 2)
        for (int chain = 0; chain < apart; chain++) sums[chain] += sums[chain + apart];
    return sums[0] * scale + bias;
}

#define OWN_COLUMNS ((VALUE_WIDTH + CHAINS - 1) / CHAINS)

// The row is a query's. Scores are computed twice, and never stored. A thread has every 32nd column of the values.
KERNEL run(GLOBAL float *out, GLOBAL float *log_sums,
           GLOBAL const float *query, i64 query_batch, i64 query_head, i64 query_row,
           GLOBAL const float *key, i64 key_batch, i64 key_head, i64 key_row,
           GLOBAL const float *value, i64 value_batch, i64 value_head, i64 value_row,
           GLOBAL const float *mask, i64 mask_batch, i64 mask_head, i64 mask_row,
           i64 heads, i64 heads_a_key, i64 queries, i64 keys, i64 has_mask, i64 causal, double scale) {
    SHARED double all[CHAINS];
    SHARED float weights[CHAINS];
    const i64 head = GROUP % heads, position = GROUP / heads % queries, batch = GROUP / (heads * queries);
    const i64 seen = causal && position < keys ? position + 1 : keys;
    query += batch * query_batch + head * query_head + position * query_row;
    key += batch * key_batch + head / heads_a_key * key_head;
    value += batch * value_batch + head / heads_a_key * value_head;
    mask += batch * mask_batch + head * mask_head + position * mask_row;

    float own = HIDDEN;
    for (i64 i = THREAD; i < seen; i += CHAINS) {
        const float each = score(query, key + i * key_row, (float)scale, has_mask ? mask[i] : 0.0f);
        own = each > own ? each : own;
    }
    const float largest = largest_in_group(own, all);

    double sums[OWN_COLUMNS];
    float block[OWN_COLUMNS];
    for (int c = 0; c < OWN_COLUMNS; c++) sums[c] = block[c] = 0.0f;
    double own_total = 0.0;
    i64 count = 0;
    for (i64 first = 0; first < seen; first += CHAINS) {
        const i64 i = first + THREAD;
        const float each = i < seen ? score(query, key + i * key_row, (float)scale, has_mask ? mask[i] : 0.0f) : HIDDEN;
        weights[THREAD] = each == HIDDEN ? 0.0f : attention_weight(each - largest);
        WAIT_FOR_GROUP();
        for (int step = 0; step < CHAINS; step++) {
            const float weight = weights[step];
            if (weight != 0.0f) {
                if (count % CHAINS == THREAD) own_total += (double)weight;
                count++;
                for (int c = 0; c < OWN_COLUMNS; c++) {
                    const int column = c * CHAINS + THREAD;
                    if (column < VALUE_WIDTH) block[c] = fma(value[(first + step) * value_row + column], weight, block[c]);
                    if (count % KEYS_A_BLOCK == 0) {
                        sums[c] += (double)block[c];
                        block[c] = 0.0f;
                    }
                }
            }
        }
        WAIT_FOR_GROUP();
    }
    const double total = by_halves(own_total, all);
    for (int c = 0; c < OWN_COLUMNS; c++) {
        const int column = c * CHAINS + THREAD;
        if (column < VALUE_WIDTH)
            out[GROUP * VALUE_WIDTH + column] = (float)((sums[c] + (double)block[c]) * (count ? 1.0 / total : 0.0));
    }
    if (THREAD == 0) log_sums[GROUP] = count ? (float)((double)largest + our_log(total)) : 0.0f;
}

#endif
#endif
