#version 450

int a[];
int a[5];

void main() {
    a[3] = 1;
    int n = a.length();
}
