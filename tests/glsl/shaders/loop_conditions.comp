#version 450

void main() {
    int i;
    while(bool b = i<2) {
        i++;
    }
    do {
        int j;
    }while(false);
}
