struct Codec {
    virtual ~Codec() {}
    virtual int frames() const = 0;
};
