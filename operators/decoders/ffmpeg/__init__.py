"""Reading video, and the audio that libsndfile lacks, with the FFmpeg that PyAV brings."""
