#version 450

int f(inout int a) {
    return a;
}

void main() {
    int v[2];
    int i;
    f(v[i++]);
    v[i++] += i;
    v[f(i)]++;
}
