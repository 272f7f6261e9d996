"""Two papers on ill-posed imaging, made executable."""
