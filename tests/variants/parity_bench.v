// Prints the result for each line of vectors.hex: n, dataa and datab, joined.
module bench;
    parameter COUNT = 1;
    reg  [66:0] vectors [0:COUNT-1];
    reg  [2:0]  n;
    reg  [31:0] dataa, datab;
    wire [31:0] result;
    integer i;

    parity unit (.dataa(dataa), .datab(datab), .n(n), .result(result));

    initial begin
        $readmemh("vectors.hex", vectors);
        for (i = 0; i < COUNT; i = i + 1) begin
            {n, dataa, datab} = vectors[i];
            #1 $display("%h", result);
        end
    end
endmodule
