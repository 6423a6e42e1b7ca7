# Interpreter threads with XS modules, which perl unloads as each interpreter ends.
use strict;
use warnings;
use threads;
use List::Util qw(sum);
use POSIX qw(floor);

my @threads = map { threads->create(sub { floor(sum(1 .. $_[0]) / 2) }, $_ * 100) } 1 .. 3;
print $_->join, "\n" for @threads;
END { print "end\n" }
