int filter_mean(const int *samples, int count) {
    int sum = 0;
    for (int i = 0; i < count; i++) sum += samples[i];
    return sum / count;
}
