#version 450
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_control_flow_attributes2 : require

void main() {
    int i;
    [[unroll]] while(i<2)i++;
    [[dont_unroll, dependency_length(3)]] do {
    }while(i<1);
    [[flatten]] if(i>0)i++;
    [[branch]] switch(i) {
        case 0:break;
    }
    [[min_iterations(2), max_iterations(4), partial_count(2), peel_count(1), iteration_multiple(2)]] for(;;) {
        break;
    }
    [[dependency_infinite]] for(;;) {
    }
}
