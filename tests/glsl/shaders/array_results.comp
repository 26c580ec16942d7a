#version 450

int f(int[2] a, int) {
    return a[0];
}
int[2] g() {
    return int[](1, 2);
}

void main() {
    int i;
    i = f(g(), g()[i]);
    g().length();
}
