#version 450

void main() {
    uint i;
    switch(i) {
        case 1: if(i>0) break;
        i++;
        case -1: for(;;) {
            switch(i) {
                case 0: continue;
            }
            break;
        }
    }
}
