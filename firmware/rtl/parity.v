// The parity instruction of Cruz, Guimaraes and Aranha (section 6.2), as ../include/parity.h
// defines it. The ports are those of a combinational custom instruction of the NIOS II.
//
// dataa & datab is cut into chunks of 2, 4, 8 or 16 bits for n = 0 to 3, and taken whole for
// n = 4 to 7. Each chunk's parity is put in its lowest bit.
module parity #(
    // With 0, a chunk's other bits hold partial sums, which the program must ignore.
    parameter CLEAR = 1
) (
    input  wire [31:0] dataa,
    input  wire [31:0] datab,
    input  wire [2:0]  n,
    output wire [31:0] result
);
    wire [31:0] product = dataa & datab;

    // Each step doubles the chunks, if n asks for it: the upper half's parity joins the lower's.
    wire [31:0] of2  = (product ^ product >> 1) & 32'h55555555;
    wire [31:0] of4  = of2  ^ (of2  >> 2  & (n >= 1 ? 32'h11111111 : 0));
    wire [31:0] of8  = of4  ^ (of4  >> 4  & (n >= 2 ? 32'h01010101 : 0));
    wire [31:0] of16 = of8  ^ (of8  >> 8  & (n >= 3 ? 32'h00010001 : 0));
    wire [31:0] of32 = of16 ^ (of16 >> 16 & (n >= 4 ? 32'h00000001 : 0));

    wire [31:0] lowest = n == 0 ? 32'h55555555
                       : n == 1 ? 32'h11111111
                       : n == 2 ? 32'h01010101
                       : n == 3 ? 32'h00010001
                       :          32'h00000001;

    assign result = CLEAR ? of32 & lowest : of32;
endmodule
