struct Buffer {
    Buffer();
    long size;
};
Buffer::Buffer() : size(64) {}
