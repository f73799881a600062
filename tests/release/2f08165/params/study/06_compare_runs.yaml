resamples: 200
