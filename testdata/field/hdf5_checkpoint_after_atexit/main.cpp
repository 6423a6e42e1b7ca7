#include <hdf5.h>
#include <stdexcept>

template <class T> static T checked(T status, const char *what) {
    if (status < 0) throw std::runtime_error(what);
    return status;
}

class Checkpoint {
public:
#ifdef FIXED
    Checkpoint() { H5open(); }
#endif
    void open() {
        hid_t access = H5Pcreate(H5P_FILE_ACCESS);
        H5Pset_fapl_core(access, 4096, false);
        file_ = checked(H5Fcreate("run.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access), "cannot create the file");
        H5Pclose(access);
        hsize_t size = 4;
        hid_t space = H5Screate_simple(1, &size, nullptr);
        dataset_ = H5Dcreate2(file_, "energy", H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
        H5Sclose(space);
    }
    void record(int step, double energy) { energy_[step % 4] = energy; }
    void save() { checked(H5Dwrite(dataset_, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, energy_), "cannot save"); }
    ~Checkpoint() {
        save();
        H5Dclose(dataset_);
        H5Fclose(file_);
    }

private:
    hid_t file_ = -1, dataset_ = -1;
    double energy_[4] = {};
};

static Checkpoint checkpoint;

int main() {
    checkpoint.open();
    for (int step = 0; step < 8; step++) checkpoint.record(step, 1.0 / (step + 1));
    checkpoint.save();
}
