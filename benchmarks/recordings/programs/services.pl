# Usage: perl services.pl FAMILY SECONDS SEED LEAK, where LEAK is the total of bytes to lose.
use strict;
my (undef, $seconds, $seed, $leak) = @ARGV;
srand $seed;
my (%cache, @lost);
for (1 .. $seconds * 20) {
    $cache{int rand 3000 * (1 + $seed % 3)} = 'x' x (2000 + rand 2000) for 1 .. 60;
    push @lost, 'x' x ($leak / $seconds / 20) if $leak;
    select undef, undef, undef, 0.05;
}
